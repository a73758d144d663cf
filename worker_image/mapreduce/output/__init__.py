"""A stage's files: writing parts, sealing the stage, and committing the last one."""
