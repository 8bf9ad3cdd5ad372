"""Serves the Debug Adapter Protocol, so that an editor can go through a recorded run.

``adapter`` answers the requests with the queries that the Run view uses. A script is recorded to
its end first, so every move is a replay, and goes backwards as well as forwards.
"""
