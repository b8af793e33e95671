! A solver on a 2-D Cartesian mesh learns a closure as it runs, and then uses it.
!
! The solver advects a field on a periodic square. `true_closure` stands for physics that is too
! costly to keep: a reaction, and a diffusion that depends on the field. The solver owns MPI and its
! ghosted arrays; shardgrad follows that decomposition, and reads and writes the arrays where they lie.
program closure
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08
    use shardgrad
    implicit none
    integer, parameter :: cells(2) = [26, 22], runs = 150, steps = 6
    real(real64), parameter :: dt = 0.1d0, pi = acos(-1d0)
    type(MPI_Comm) :: comm
    type(shg_ctx) :: ctx
    type(shg_model) :: model
    type(shg_optim) :: optim
    real(real64), allocatable, dimension(:, :) :: u, term, truth ! each with one ring of ghosts
    real(real64) :: loss, error_without, error_with
    integer :: rank, first(2), low(2), high(2), nx, ny, run, step

    call MPI_Init()
    call decompose()
    ctx = shg_open(comm)
    model = shg_model_new(ctx, width=8, layers=2, hidden=16, modes=[5], no_coords=.true., dtype=SHG_F64)
    optim = shg_adam(shg_model_params(model), rate=1d-2, schedule=SHG_SCHEDULE_COSINE, period=runs*steps)

    do run = 1, runs
        call start(run)
        do step = 1, steps
            call true_closure()
            call shg_train(model, u(1:nx, 1:ny), term(1:nx, 1:ny), loss, optim)
            call advance()
        end do
        if (rank == 0 .and. mod(run, 25) == 0) print "(a, i4, a, f9.6)", "run", run, ": loss", loss
    end do

    ! From a start that it has not seen.
    call simulate("true")
    allocate (truth, source=u)
    call simulate("none")
    error_without = error()
    call simulate("learnt")
    error_with = error()
    if (rank == 0) print "(2(a, f7.4))", "error with no closure", error_without, ", and with the learnt one", error_with

    call shg_close(ctx)
    deallocate (u, term, truth)
    call MPI_Finalize()
    if (.not. error_with < error_without/5) stop 1

contains

    subroutine simulate(kind)
        character(*), intent(in) :: kind
        call start(runs + 1)
        term = 0
        do step = 1, steps
            if (kind == "true") call true_closure()
            if (kind == "learnt") call shg_predict(model, u(1:nx, 1:ny), term(1:nx, 1:ny))
            call advance()
        end do
    end subroutine

    ! ---- The solver, which knows nothing of shardgrad. ----

    subroutine decompose()
        integer :: ranks, dims(2), coords(2), sizes(2), d
        call MPI_Comm_size(MPI_COMM_WORLD, ranks)
        dims = 0
        call MPI_Dims_create(ranks, 2, dims)
        call MPI_Cart_create(MPI_COMM_WORLD, 2, dims, [.true., .true.], .false., comm)
        call MPI_Comm_rank(comm, rank)
        call MPI_Cart_coords(comm, rank, 2, coords)
        do d = 1, 2
            call MPI_Cart_shift(comm, d - 1, 1, low(d), high(d))
        end do
        first = cells*coords/dims
        sizes = cells*(coords + 1)/dims - first
        if (any(sizes == 0)) error stop "there are more ranks than cells on an axis"
        nx = sizes(1)
        ny = sizes(2)
        allocate (u(0:nx + 1, 0:ny + 1), term(0:nx + 1, 0:ny + 1), source=0d0)
    end subroutine

    ! A sum of waves whose phases differ from run to run.
    subroutine start(seed)
        integer, intent(in) :: seed
        integer :: i, j, p, q
        u = 0
        do concurrent(i=1:nx, j=1:ny)
            do p = -2, 2
                do q = 0, 2
                    u(i, j) = u(i, j) + cos(2*pi*(p*real(first(1) + i, real64)/cells(1) + &
                                                  q*real(first(2) + j, real64)/cells(2)) + seed*sqrt(3d0*p + q + 7))/5
                end do
            end do
        end do
        call fill_ghosts()
    end subroutine

    subroutine shift(from, to, destination, source)
        real(real64), intent(in) :: from(:)
        real(real64), intent(out) :: to(:)
        integer, intent(in) :: destination, source
        real(real64) :: line(size(from))
        line = from
        call MPI_Sendrecv_replace(line, size(line), MPI_DOUBLE_PRECISION, destination, 0, source, 0, comm, &
                                  MPI_STATUS_IGNORE)
        to = line
    end subroutine

    subroutine fill_ghosts()
        call shift(u(nx, 1:ny), u(0, 1:ny), high(1), low(1))
        call shift(u(1, 1:ny), u(nx + 1, 1:ny), low(1), high(1))
        call shift(u(1:nx, ny), u(1:nx, 0), high(2), low(2))
        call shift(u(1:nx, 1), u(1:nx, ny + 1), low(2), high(2))
    end subroutine

    subroutine true_closure()
        associate (own => u(1:nx, 1:ny))
            term(1:nx, 1:ny) = own - own**3 + (1 + own**2)/2*(u(0:nx - 1, 1:ny) + u(2:nx + 1, 1:ny) + &
                                                             u(1:nx, 0:ny - 1) + u(1:nx, 2:ny + 1) - 4*own)
        end associate
    end subroutine

    ! Upwind advection, and the closure's term.
    subroutine advance()
        u(1:nx, 1:ny) = u(1:nx, 1:ny) + dt*(u(0:nx - 1, 1:ny) + u(1:nx, 0:ny - 1) - 2*u(1:nx, 1:ny) + term(1:nx, 1:ny))
        call fill_ghosts()
    end subroutine

    ! Relative to `truth`, in the 2-norm.
    real(real64) function error()
        real(real64) :: sums(2)
        sums = [sum((u(1:nx, 1:ny) - truth(1:nx, 1:ny))**2), sum(truth(1:nx, 1:ny)**2)]
        call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE_PRECISION, MPI_SUM, comm)
        error = sqrt(sums(1)/sums(2))
    end function
end program
