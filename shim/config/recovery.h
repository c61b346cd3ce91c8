/* A parent may give its worker a trimmed environment. If that still leads to the proxy, the job's
 * CUSHIM_* variables can be found again. Call it once, before any variable is read. */
#pragma once

/* `cushim wrap` names the job's folder so, and keeps the variables there as /proc has them. */
#define JOB_FOLDER_PREFIX "cushim-job-"
#define VARIABLES_FILE "variables"
/* `cushim-run` keeps its links in a folder whose name begins so. */
#define LINKS_FOLDER_PREFIX "cushim-links-"

enum recovery {
    NOTHING_LOST,
    RECOVERED, /* variable() now gives them. The environment itself stays as it is. */
    LOST,
};

enum recovery recover_variables(void);
