"""The background work that keeps each model up to date. `tasks.py` says how often it runs.

Each step of a refresh says when it next needs to run, which sets the model's timer. An idle model costs one
refresh a day. A lease keeps other workers away from the model, and runs out if its holder dies. `finishWhen`
is applied only once the periods have caught up with the ledger.
"""
