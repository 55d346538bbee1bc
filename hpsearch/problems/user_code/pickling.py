"""Serializes an objective from the caller's script or notebook, for a worker."""

import annotationlib
import io
import multiprocessing
import pickle
import sys
import types
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle

LAZY_IMPORT = getattr(types, "LazyImportType", None)  # from Python 3.15


def is_main_definition(value: Any) -> bool:
    """True for a class or function that no other process can import."""
    is_definition = isinstance(value, type | types.FunctionType)
    return is_definition and value.__module__ == "__main__"


class ObjectivePickler(cloudpickle.Pickler):
    """cloudpickle, which here also handles lazy imports and unresolvable annotations."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: list[Any] = []  # of `__main__`
        self.module_names: set[str] = set()  # that unpickling imports

    def reducer_override(self, value: Any) -> Any:
        if type(value) is LAZY_IMPORT:
            return _identity, (value.resolve(),)
        if isinstance(value, annotationlib.ForwardRef):  # it holds its module's whole namespace
            return str, (value.__forward_arg__,)
        if is_main_definition(value):
            self.definitions.append(value)
        elif isinstance(value, types.ModuleType):
            self.module_names.add(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            self.module_names.add(str(value.__module__))
        if isinstance(value, types.FunctionType) and _has_unresolvable_annotations(value):
            annotate = value.__annotate__
            value.__annotations__ = annotationlib.get_annotations(
                value, format=annotationlib.Format.STRING
            )
            try:
                return super().reducer_override(value)
            finally:
                value.__annotate__ = annotate
        return super().reducer_override(value)


def _identity(value: Any) -> Any:
    """Its name is pickled, and so is part of an objective's fingerprint."""
    return value


def _has_unresolvable_annotations(function: types.FunctionType) -> bool:
    """For example, a name that is imported only under `TYPE_CHECKING`."""
    try:
        annotationlib.get_annotations(function)
    except NameError:
        return True
    return False


def dump_objective(objective: Any) -> bytes:
    file = io.BytesIO()
    pickler = ObjectivePickler(file)
    pickler.dump(objective)
    pickler.dump(list(pickler.definitions))  # as references into the first pickle
    pickler.dump(sorted(pickler.module_names))
    return file.getvalue()


def load_objective(data: bytes) -> Callable[..., Any]:
    """Unpickle it, and add its classes and functions to `__main__`, where `pickle` finds them.

    They are also sent to the processes that the objective starts, such as a data loader's.
    """
    unpickler = pickle.Unpickler(io.BytesIO(data))
    objective = unpickler.load()
    for definition in unpickler.load():
        if definition.__qualname__.isidentifier():
            vars(sys.modules["__main__"]).setdefault(definition.__qualname__, definition)
    # Otherwise each worker of a data loader would import them again, in every epoch.
    multiprocessing.set_forkserver_preload([__name__, *unpickler.load()])
    ForkingPickler.reducer_override = _reduce_main_definition  # type: ignore[method-assign,assignment]
    return objective


def _reduce_main_definition(pickler: ForkingPickler, value: Any) -> Any:
    if not is_main_definition(value):
        return NotImplemented
    return _load_definition, (value.__qualname__, dump_objective(value))


def _load_definition(name: str, data: bytes) -> Any:
    """Unpickling a class again would reset its attributes, so an existing definition is reused."""
    return getattr(sys.modules["__main__"], name, None) or load_objective(data)
