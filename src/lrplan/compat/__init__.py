"""Drop-in replacements for other libraries' schedulers. Their formulas are in `libraries`."""
