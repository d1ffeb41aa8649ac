"""What a trial shows. Each symptom has a module of its name here, and a template in `templates/scripts`.

The module defines `EXAMINER`, the class that judges its trials, and `PROBE`, the watcher that runs beside the program.
"""
