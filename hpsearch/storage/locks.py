"""File locks, and detection of the file systems on which they work across hosts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path

import filelock
import psutil

from hpsearch.exceptions import InputError

# Any other file system may be shared with other hosts, such as NFS, SMB, Lustre, GPFS or sshfs.
LOCAL_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "zfs", "f2fs", "tmpfs", "overlay"),
    *("apfs", "hfs", "ufs", "ntfs", "ntfs3", "refs", "exfat", "vfat", "fat32"),
}
HOST_LOCAL_LOCK_OPTIONS = {
    *("nolock", "local_lock=all", "local_lock=flock", "nolocks", "locallocks"),  # NFS
    *("localflock", "noflock"),  # Lustre
    "nobrl",  # SMB
}


class MountType(Enum):
    LOCAL = auto()
    SHARED = auto()  # hosts see each other's locks, but not each other's mapped memory
    SHARED_WITHOUT_LOCKS = auto()


def get_mount_type(path: Path) -> MountType:
    path = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    if not mounts:  # such as \\server\share
        return MountType.SHARED
    nearest = max(reversed(mounts), key=lambda m: len(m.mountpoint))  # the last one shadows
    options = set(nearest.opts.split(","))
    if nearest.fstype.lower() in LOCAL_FILE_SYSTEMS and "remote" not in options:
        return MountType.LOCAL
    if options & HOST_LOCAL_LOCK_OPTIONS or nearest.fstype == "fuse.sshfs":
        return MountType.SHARED_WITHOUT_LOCKS
    return MountType.SHARED


@contextmanager
def hold_file_lock(path: Path, resource: Path) -> Iterator[None]:
    """Lock `path`, or raise an `InputError` that names `resource`.

    The operating system releases the lock when its holder dies. Where other hosts would not see
    such a lock, the file's existence is the lock, and only the holder's host can detect that it is
    stale.
    """
    mount = get_mount_type(path)
    is_soft_lock = mount is MountType.SHARED_WITHOUT_LOCKS
    lock_class = filelock.SoftFileLock if is_soft_lock else filelock.FileLock
    try:
        lock = lock_class(path).acquire(timeout=0.1)  # time to remove a stale lock and retry
    except filelock.Timeout:
        hint = f" If it was killed on another machine, delete {path}." if is_soft_lock else ""
        raise InputError(
            f"A search is already running in {resource}; wait for it, or choose another --out."
            + hint
        ) from None
    with lock:
        try:
            yield
        finally:
            if mount is MountType.LOCAL:  # over a network, a deleted file can still be locked
                with suppress(OSError):  # Windows removes it only once it is released
                    path.unlink()
