"""A stranger's text made inert, and figures made readable."""
