"""The public functions live here, and the commands call them too. `mindreid/__init__.py` exports them.

A function checks its input and claims its outputs first, and only then imports MindSpore. It logs its
progress, returns its result, and raises `UserError` where a command would exit.
"""
