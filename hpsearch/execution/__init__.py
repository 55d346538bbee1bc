"""Worker pools (processes, threads and Dask) and process control."""
