"""Lets one of Optuna's samplers search a surface that the benchmark `guided` holds.

The arguments are the sampler, a seed, the number of trials, and each knob as `numbers:N` or `choices:N`.
For each trial it prints the number of each knob's value, and reads the figure back.
"""

import sys

import optuna


def main() -> None:
    name, seed, trials, *knobs = sys.argv[1:]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}[name]
    study = optuna.create_study(direction="maximize", sampler=sampler(seed=int(seed)))
    for _ in range(int(trials)):
        trial = study.ask()
        levels = []
        for number, knob in enumerate(knobs):
            kind, count = knob.split(":")
            if kind == "choices":
                levels.append(trial.suggest_categorical(f"k{number}", range(int(count))))
            else:
                levels.append(round(trial.suggest_float(f"k{number}", 0, int(count) - 1)))
        print(*levels, flush=True)
        study.tell(trial, float(input()))


if __name__ == "__main__":
    main()
