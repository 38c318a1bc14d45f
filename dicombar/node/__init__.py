"""The C-STORE node: receive, store, tag, forward.

An object passes through `listener` and `session` (the network), `store` (the disk), `tagging` and
`forwarding`. What is still owed to it is in the `ledger`. `service` starts and stops them all.
"""
