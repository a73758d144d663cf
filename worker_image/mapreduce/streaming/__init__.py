"""Commands as mappers, combiners and reducers, by the protocol of Hadoop Streaming.

A step with any command is a *streaming step*. Its shuffle holds lines, cut into keys and values of
bytes. A function in such a step gets these as strings, and what it yields is printed as text.
"""
