"""python -m portmem is the portmem command."""

from portmem._tool import main

main()
