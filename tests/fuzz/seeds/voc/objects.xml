<annotation><filename>a.png</filename><size><width>16</width><height>12</height></size>
<object><name>a</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>
<object><name>b</name><polygon><x1>1</x1><y1>1</y1><x2>9</x2><y2>2</y2><x3>5</x3><y3>8</y3></polygon></object>
<object><name>b</name><robndbox><cx>8</cx><cy>6</cy><w>6</w><h>2</h><angle>0.5</angle></robndbox></object>
</annotation>
