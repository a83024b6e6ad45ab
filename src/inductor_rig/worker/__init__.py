"""The code that runs inside a stack's interpreter, and the only code that imports torch.

It runs on Python 3.8 and needs only the standard library and the stack's own packages. `__main__.py`
loads it under another package name, so its modules import each other relatively.
"""
