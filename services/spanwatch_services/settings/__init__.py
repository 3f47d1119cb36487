"""Every setting, declared once. Flags, variables, TOML keys and the reference all derive from it.

The settings are in `groups/`; `settings.py` joins the groups, and `loader.py` gives them values.
To add a setting, add a field to its group and run `python -m dev.settings_docs`.
`spanwatch --help` imports this package, so it imports the library only inside functions.
"""
