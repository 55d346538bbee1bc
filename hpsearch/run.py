"""`python -m hpsearch.run`, the same as `hpsearch run`."""

from hpsearch.cli.main import start

if __name__ == "__main__":
    start("run")
