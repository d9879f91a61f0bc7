from ptosched.cli import main

main()
