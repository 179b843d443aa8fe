from nexuscore.cli.main import main

main()
