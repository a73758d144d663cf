"""HDFS, with no JVM.

The `hdfs-native` client is all that a job needs. Where WebHDFS answers, it adds what that client
lacks: where blocks are, reads from a chosen DataNode, and writes that go round a dead one.
"""
