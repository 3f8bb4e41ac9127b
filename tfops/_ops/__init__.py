"""The ops, a family to a file: its function, its `Op` and its portable form.

They import no framework. A portable form takes checked arguments, is exact on NaN and infinities,
and can be differentiated to any order by the framework that runs it.
"""
