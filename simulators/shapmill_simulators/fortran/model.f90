! Output and consumption per worker in the steady state of a Solow model.
program model
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none
  real(real64) :: saving, population_growth, productivity, alpha, depreciation
  real(real64) :: capital, output
  integer :: unit
  namelist /parameters/ saving, population_growth, productivity, alpha, depreciation

  open (newunit=unit, file="input.nml", status="old", action="read")
  read (unit, nml=parameters)
  close (unit)

  capital = (saving * productivity / (population_growth + depreciation)) ** (1 / (1 - alpha))
  output = productivity * capital ** alpha

  open (newunit=unit, file="results.csv", status="replace", action="write")
  write (unit, '(a, ",", g0)') "output", output, "consumption", (1 - saving) * output
  close (unit)
end program model
