"""The scheduler core, which knows no target.

A target describes each instruction of a block as an `Instr` (instr.py), and then:

    model = load_model(name_or_path, folder_of_its_models)       model_file.py
    for region in split(instrs):                                 regions.py
        problem = Problem(region, model, live_out)               search/problem.py
        result = schedule(problem, Budget.of(effort))            search/
        ... write region.instrs[i] for i in result.after.order

It shows the results by returning a `ScheduleSection` (search/result.py). Legality lives in the
graph's edges alone, so every order that a strategy can produce is correct. cost.py says what is
better, and timing/ has the interface to simulated time.
"""
