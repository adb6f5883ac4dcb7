from horus_rules.cli.main import main

main()
