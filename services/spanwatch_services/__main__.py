from spanwatch_services.cli import main

main()
