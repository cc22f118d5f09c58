"""Every page of the dashboard: bokeh serve --address 127.0.0.1 dashboards/study.py --args STORE"""

import sys

from bokeh.io import curdoc

from spectfarm.dashboard.session import open_local_page

if len(sys.argv) != 2:
    raise ValueError("Name the store: bokeh serve dashboards/study.py --args STORE")
open_local_page(sys.argv[1], curdoc())
