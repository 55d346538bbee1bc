"""Options, presets and study files."""
