"""Did that fix really fix the memory leak?

The command line, the JSON files and the case files are the public interface.
The modules of this package are not.
"""

__version__ = "0.1.0"
