"""Results to look at: self-contained HTML reports, and a page over the index.

`reports` needs the core dependencies alone. `server` and `api` need the extra `web`.
"""
