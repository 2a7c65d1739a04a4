from triton_trace_collector.cli.main import main

main()
