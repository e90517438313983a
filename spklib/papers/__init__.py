"""One module per paper, each with a `PAPER`: its protocol, parameters, figures and claims.

A result is a function of a table, and its docstring is its caption. A notebook calls it on the
table that it has computed, and `spklib report` calls it on the stored copy of that table.
"""
