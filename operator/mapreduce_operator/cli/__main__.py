from mapreduce_operator.cli import main

main()
