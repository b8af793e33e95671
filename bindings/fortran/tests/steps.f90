! The steps of scenarios.sh that are in Fortran. The first argument names one.
program steps
    use, intrinsic :: iso_fortran_env, only: real32
    use checks
    implicit none
    integer, parameter :: nx = 12, ny = 9, samples = 4
    real(real32) :: x(nx, ny, 1, samples), want(nx, ny, samples), got(nx, ny, 1, samples)
    type(shg_ctx) :: ctx
    type(shg_model) :: model
    type(shg_tensor) :: rows
    character(20) :: step
    integer :: first, last

    call MPI_Init()
    call get_command_argument(1, step)
    ctx = shg_open(MPI_COMM_WORLD)
    x = real(field(nx, ny, 1, samples), real32)
    select case (step)
    case ("write")
        call shg_save(shg_from_global(ctx, x(:, :, 1, :)), "x.npy")
        call shg_save(shg_from_global(ctx, 300 + cshift(x(:, :, 1, :), 1)), "y.npy")
    case ("predict")
        model = shg_model_load(ctx, "run/model.safetensors")
        call shg_to_global(shg_load(ctx, "prediction.npy", SHG_F32), want)
        call deal(ny, shg_rank(ctx), shg_ranks(ctx), first, last)
        call shg_predict(model, x(:, first:last, :, :), got(:, first:last, :, :))
        call check(all(abs(got(:, first:last, 1, :) - want(:, first:last, :)) < 2e-4), "the command's prediction")
        call shg_print(shg_arange(ctx, SHG_I64, 3))
    case ("fail")
        ! Only the last rank holds the index that is out of range.
        rows = shg_arange(ctx, SHG_I64, 5, shg_split(ctx, [0]))
        rows = shg_index_select(shg_arange(ctx, SHG_F32, 4), 0, rows)
        print *, "it went on to ", shg_item(shg_sum(rows))
    end select
    call shg_close(ctx)
    call MPI_Finalize()
end program
