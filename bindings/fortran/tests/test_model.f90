! A model trains and predicts on each rank's own blocks as it does on one rank, for each kind of
! communicator.
program test_model
    use, intrinsic :: iso_fortran_env, only: real32
    use checks
    implicit none
    integer, parameter :: nx = 10, ny = 7, samples = 4, steps = 3
    real(real64) :: x(nx, ny, 2, samples), y(nx, ny, 1, samples), losses(steps), prediction(nx, ny, 1, samples)
    type(MPI_Comm) :: comm
    integer :: ranks, rank, dims(3), coords(3)

    call MPI_Init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    x = field(nx, ny, 2, samples)
    y = cshift(x(:, :, 1:1, :), 1)*x(:, :, 2:2, :)
    call reference()

    call compare(shg_open(MPI_COMM_WORLD%mpi_val, device=test_device()), [1, ranks, 1], [0, rank, 0])
    call compare(shg_open(MPI_COMM_WORLD, device=test_device()), [ranks, 1, 1], [rank, 0, 0], split=[1])
    call compare(shg_open(MPI_COMM_WORLD, device=test_device()), [1, 1, ranks], [0, 0, rank], split=[4])
    call cartesian([ranks])
    dims = 0
    call MPI_Dims_create(ranks, 2, dims(:2))
    call cartesian(dims(:2))
    call cartesian([1, dims(2), dims(1)])
    call MPI_Finalize()

contains

    type(shg_model) function new_model(ctx)
        type(shg_ctx), intent(in) :: ctx
        new_model = shg_model_new(ctx, in_channels=2, out_channels=1, width=4, layers=1, hidden=4, modes=[2], &
                                  dtype=SHG_F64)
    end function

    ! With whole tensors, on each rank alone.
    subroutine reference()
        type(shg_ctx) :: ctx
        type(shg_model) :: model
        integer :: step
        ctx = shg_open(MPI_COMM_SELF)
        model = new_model(ctx)
        do step = 1, steps
            losses(step) = shg_item(shg_model_train(model, shg_from_global(ctx, x), shg_from_global(ctx, y)))
        end do
        call check(losses(steps) < losses(1), "training lowers the loss")
        call shg_to_global(shg_model_predict(model, shg_from_global(ctx, x), 1), prediction)
        call shg_close(ctx)
    end subroutine

    subroutine cartesian(shape)
        integer, intent(in) :: shape(:)
        integer :: parts(3)
        parts = 1
        parts(:size(shape)) = shape
        coords = 0
        call MPI_Cart_create(MPI_COMM_WORLD, size(shape), shape, shape > 0, .false., comm)
        call MPI_Cart_coords(comm, rank, size(shape), coords)
        call compare(shg_open(comm, device=test_device()), parts, coords)
        call MPI_Comm_free(comm)
    end subroutine

    ! `parts` and `part` say how x, y and the samples are split.
    subroutine compare(opened, parts, part, split)
        type(shg_ctx), intent(in) :: opened
        integer, intent(in) :: parts(3), part(3)
        integer, intent(in), optional :: split(:)
        real(real64), allocatable :: v(:, :, :, :)
        real(real32), allocatable :: single(:, :)
        type(shg_ctx) :: ctx
        type(shg_model) :: model
        real(real64) :: loss
        real(real32) :: single_loss
        character(200) :: message
        integer :: i0, i1, j0, j1, s0, s1, step, stat
        ctx = opened
        model = new_model(ctx)
        call deal(nx, part(1), parts(1), i0, i1)
        call deal(ny, part(2), parts(2), j0, j1)
        call deal(samples, part(3), parts(3), s0, s1)
        associate (own_x => x(i0:i1, j0:j1, :, s0:s1), own_y => y(i0:i1, j0:j1, :, s0:s1))
            do step = 1, steps - 1
                call shg_train(model, own_x, own_y, loss, split=split)
                call check(near(loss, losses(step)), "the loss")
            end do
            call shg_train(model, own_x, own_y, single_loss, split=split)
            call check(abs(single_loss - losses(steps)) < 1e-6, "a real32 loss")

            allocate (v(i0 - 1:i1 + 1, j0 - 1:j1 + 1, 1, s0:s1), source=-9d0)
            call shg_predict(model, own_x, v(i0:i1, j0:j1, :, :), split)
            call check(all(near(v(i0:i1, j0:j1, :, :), prediction(i0:i1, j0:j1, :, s0:s1))), "the prediction")
            call check(count(near(v, -9d0)) == size(v) - size(own_y), "the ghosts are left alone")

            call shg_predict(model, own_y, v(i0:i1, j0:j1, :, :), split, stat, message)
            call check(stat == SHG_ERR_ARGUMENT .and. index(message, "channel") > 0, "too few channels")
        end associate
        if (parts(3) == 1) then
            allocate (single(i0:i1, j0:j1))
            call shg_predict(model, real(x(i0:i1, j0:j1, :, 2), real32), single, split)
            call check(all(abs(single - prediction(i0:i1, j0:j1, 1, 2)) < 1e-5), "real32, with no batch")
        end if
        call shg_close(ctx)
    end subroutine
end program
