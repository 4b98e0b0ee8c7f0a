#!/usr/bin/env bash
# The driver as a Slurm job, for sites where a login node may not hold a process for days:
#
#     sbatch driver.slurm study.toml --cluster slurm.toml
#
# The arguments are those of `shapmill run`. Shortly before its walltime the driver stops in good
# order, and a successor is queued to resume. `scancel` ends it for good. Set the partition,
# account and time below: options given to sbatch itself do not reach a successor.
#
#SBATCH --job-name=shapmill-driver
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --output=shapmill-driver-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue

# Put shapmill on the PATH here, unless it already is where you call sbatch:
# source ~/venvs/shapmill/bin/activate

shapmill run "$@" &
driver=$!

is_out_of_time=false
trap 'is_out_of_time=true; kill -TERM $driver' USR1
trap 'is_out_of_time=false; kill -TERM $driver' TERM

# A signal cuts `wait` short while the driver is still storing its last results.
while kill -0 $driver 2>/dev/null; do
  wait $driver
done
wait $driver
status=$?

if $is_out_of_time && ((status > 128)); then
  # $0 is Slurm's copy of this script, so a successor has the #SBATCH lines above.
  exec sbatch --dependency="afterany:$SLURM_JOB_ID" "$0" "$@"
fi
exit $status
