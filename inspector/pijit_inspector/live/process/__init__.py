"""The debugger's half in the script's process. It knows the other half only by ``messages``.

``pauses`` holds the program and answers. ``stopping`` decides where, with ``conditions``, and
``frames`` has the real variables there. Start at ``pauses``.
"""
