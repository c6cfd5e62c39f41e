"""Code that runs inside the examined interpreter: Python 3.9 or later, with nothing of ours installed.

These modules import only each other and the standard library, and little of that, as each import delays the verdict.
"""
