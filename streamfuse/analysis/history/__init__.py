"""The whole true history in hindsight, by the paper's Gibbs + EMA. `api.py` is the way in.

`problem` holds the arrays. `search` runs passes over them: `blocks` cuts the history up, `sweeps` takes each
stream out in turn, `solve` finds Z from the rest and `realign` maps the stream back. Between passes,
`learning`, `labels` and `screening` set the parameters.
"""
