"""Records a run's values: checkpoints of the program's variables, and what came in between them.

Start at ``keeper``, which decides when. ``stacks`` finds the running frames, ``states`` turns them
into a checkpoint, ``outside`` listens to the probes, and ``shelf`` keeps it all within the budget.
"""
