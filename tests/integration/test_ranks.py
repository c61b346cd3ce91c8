"""A process's rank is the one that its launcher means."""

import pytest

from support.scripted import command

BATCH = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NNODES=1"
SECOND_HOST = "SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_NODEID=1 SLURM_NNODES=2 SLURM_NTASKS=2"
SIXTH_TASK = "SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_NODEID=1 SLURM_NNODES=2 SLURM_NTASKS=8"
TORCHRUN = "RANK=6 LOCAL_RANK=2 GROUP_RANK=1 LOCAL_WORLD_SIZE=4 WORLD_SIZE=8"
MPI_HOST = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_SIZE=3"

LAUNCHERS = {
    "Lightning in a batch script": (f"{BATCH} LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=4", 1),
    "Lightning in a batch of four tasks": (f"{BATCH} SLURM_NTASKS=4 LOCAL_RANK=3 WORLD_SIZE=4", 3),
    "Lightning with little said": ("SLURM_PROCID=0 LOCAL_RANK=1", 1),
    "Lightning's first on a second host": (
        f"{SECOND_HOST} LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=8",
        4,
    ),
    "Lightning's second there": (f"{SECOND_HOST} LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", 5),
    "Lightning under mpirun": (f"{MPI_HOST} LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=12", 5),
    "Lightning by hand": ("LOCAL_RANK=2 NODE_RANK=1 WORLD_SIZE=8", 6),
    "Lightning under Kubeflow": ("RANK=1 LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8 PET_NNODES=2", 5),
    "a group's rank and size": ("LOCAL_RANK=1 GROUP_RANK=2 LOCAL_WORLD_SIZE=4", 9),
    "hosts of unknown size": ("LOCAL_RANK=1 NODE_RANK=1", 1),
    "torchrun under Slurm": (f"{SECOND_HOST} {TORCHRUN} NODE_RANK=1", 6),
    "torchrun with one worker a host": (
        "RANK=1 LOCAL_RANK=0 GROUP_RANK=1 NODE_RANK=1 WORLD_SIZE=4",
        1,
    ),
    "deepspeed": (f"{BATCH} RANK=5 LOCAL_RANK=1 CROSS_RANK=1 LOCAL_SIZE=4 WORLD_SIZE=8", 5),
    "accelerate's notebook launcher": ("RANK=5 LOCAL_RANK=1 NODE_RANK=1 NPROC=4 WORLD_SIZE=8", 5),
    "LOCAL_RANK as the choice of a GPU": ("RANK=0 LOCAL_RANK=3 WORLD_SIZE=2", 0),
    "Open MPI under Slurm": (f"{SECOND_HOST} OMPI_COMM_WORLD_RANK=6 PMIX_RANK=6", 6),
    "MPICH under Slurm": (f"{SECOND_HOST} PMI_RANK=6 MPI_LOCALRANKID=2 PMI_SIZE=8 LOCAL_RANK=2", 6),
    "srun": (f"{SIXTH_TASK} LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", 5),
    "srun with a GPU for each task": (f"{SIXTH_TASK} LOCAL_RANK=0", 5),
    "srun, dealing tasks in turn": (
        f"{SECOND_HOST} SLURM_NTASKS=8 NODE_RANK=1 LOCAL_RANK=0 WORLD_SIZE=8",
        1,
    ),
}


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_rank_is_the_one_that_the_launcher_means(lab, launcher):
    given, rank = LAUNCHERS[launcher]
    run = lab.measure(*command(lab, "launch a"), env=variables(given))
    assert (run.process["rank"], run.process["warnings"]) == (rank, [])


def test_a_rank_that_rests_on_the_number_of_gpus_says_so(lab):
    given = variables("LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=8 FAKE_DEVICES=2")
    run = lab.measure(*command(lab, "launch a"), env=given)
    assert run.process["rank"] == 2 and "Set LOCAL_WORLD_SIZE" in run.stderr


def workers(lab, variable, script="launch a"):
    loop = f'for each in 0 1 2; do {variable}=$each "$@" & done; wait'
    return ["sh", "-c", loop, "sh", *command(lab, script)]


def test_one_of_lightnings_workers_can_be_chosen_under_slurm(lab):
    run = lab.wrap(*workers(lab, "LOCAL_RANK"), options=["--ranks", "1"], env=variables(BATCH))
    assert run.process["rank"] == 1


@pytest.mark.parametrize(
    ("variable", "words"), [("RANK", "They had 0-2."), ("OTHER", "no rank counts as rank 0.")]
)
def test_choosing_a_rank_that_nobody_has_names_those_that_there_are(lab, variable, words):
    assert words in lab.wrap(*workers(lab, variable), options=["--ranks", "7"]).stderr


@pytest.mark.parametrize(
    ("given", "words"), [("", "3 processes have no rank"), (BATCH, "3 processes share rank 0")]
)
def test_the_summary_says_when_ranks_do_not_tell_workers_apart(lab, given, words):
    assert words in lab.wrap(*workers(lab, "OTHER"), env=variables(given)).stderr
