"""Files and objects in; tables and model files out.

Nothing is imported here: model files work on the plain install, and tables need the `app` extra.
"""
