from subtone.cli.main import main

main()
