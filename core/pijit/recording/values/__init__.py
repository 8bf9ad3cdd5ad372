"""Records a run's values: checkpoints of the program's variables, and what came in between them.

Start at ``keeper``. ``hooks`` and ``pace`` decide when it takes one, ``stacks`` finds the running
frames, and ``states`` turns them into a checkpoint. ``outside`` listens to the probes, ``journal``
holds the events, and ``shelf`` keeps it all within the budget.
"""
