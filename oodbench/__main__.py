from oodbench.cli import main

main()
