from ruverbench_cli.cli.main import main

main()
