! What the Fortran tests share. A failed check ends the job.
module checks
    use, intrinsic :: iso_fortran_env, only: real64, error_unit
    use mpi_f08
    use shardgrad
    implicit none

contains

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (holds) return
        write (error_unit, "(2a)") "failed: ", what
        call MPI_Abort(MPI_COMM_WORLD, 2)
    end subroutine

    ! The one that SHG_TEST_DEVICE names.
    integer function test_device()
        character(8) :: name
        call get_environment_variable("SHG_TEST_DEVICE", name)
        test_device = merge(SHG_CUDA, SHG_CPU, name == "cuda")
    end function

    elemental logical function near(got, want)
        real(real64), intent(in) :: got, want
        near = abs(got - want) <= 1d-10*(1 + abs(want))
    end function

    ! The tensor's elements, in C's order.
    subroutine check_values(x, want, what)
        type(shg_tensor), intent(in) :: x
        real(real64), intent(in) :: want(:)
        character(*), intent(in) :: what
        real(real64) :: got(size(want))
        call shg_to_global(shg_reshape(x, [-1]), got)
        if (.not. all(near(got, want))) write (error_unit, *) got
        call check(all(near(got, want)), what)
    end subroutine

    ! The first and last of `n` cells that part `part` of `parts` holds. The later parts hold more,
    ! and with four parts the first holds none.
    subroutine deal(n, part, parts, first, last)
        integer, intent(in) :: n, part, parts
        integer, intent(out) :: first, last
        first = n*part**2/parts**2 + 1
        last = n*(part + 1)**2/parts**2
    end subroutine

    ! A field that differs along every dimension.
    function field(nx, ny, channels, samples)
        integer, intent(in) :: nx, ny, channels, samples
        real(real64) :: field(nx, ny, channels, samples)
        integer :: i, j, c, s
        do concurrent(i=1:nx, j=1:ny, c=1:channels, s=1:samples)
            field(i, j, c, s) = sin(0.7d0*i*c + s) + cos(0.4d0*j*s - c) + 0.01d0*i*j
        end do
    end function
end module
