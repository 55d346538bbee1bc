"""Data loading in four stages: read a file, infer column types, split rows, encode inputs."""
