"""One module or package for each framework. Each imports its framework, so none is loaded here.

The private modules beside them only lead the pickles of earlier releases to classes that moved.
"""
