/* MPI_Get_hw_resource_info. */
#include "comm/calls.h"
#include "hardware/hwloc.h"
#include "objects/info.h"

int weft_get_hw_resource_info(struct info **hw_info)
{
    int places[HARDWARE_LEVELS];
    TRY(hardware_locate(places));
    TRY(info_create(hw_info));
    int error = 0;
    for (int level = 0; level < HARDWARE_LEVELS && !error; level++)
        if (places[level] != HARDWARE_ABSENT)
            error = info_set_flag(*hw_info, hardware_level_name(level), places[level] >= 0);
    return info_finish(hw_info, error);
}
