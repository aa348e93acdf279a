# Lab tasks that come with a figure, a table or a protocol. The enzyme, the compounds and all the
# data are invented, and the tasks and the responses beside this file are model-written.
# No criterion gives away a value from a file, so a judge has to read the files too.

- id: t1
  workflow: analysis
  domain: pharmacology
  input: |-
    Read the IC50 of each compound from the figure, and say which is more potent.
  attachments: [files/dose-response.png]
  criteria:
    - desc: Gives an IC50 for FW-101 within a factor of two of where its curve crosses 50%.
      points: 2
    - desc: Gives an IC50 for FW-202 within a factor of two of where its curve crosses 50%.
      points: 2
    - desc: Names as more potent the compound whose curve crosses 50% at the lower concentration.
      points: 2
    - desc: Gives a unit of concentration with each IC50.
      points: 1

- id: t2
  workflow: analysis
  domain: biochemistry
  input: |-
    The table has the rate of the enzyme fernase at several pH values. At which of them is the mean
    rate highest? Give that mean, and the number of replicates behind it.
  attachments: [files/rates.csv]
  criteria:
    - desc: Names the pH that has the highest mean rate in the table.
      points: 3
    - desc: Gives the highest mean rate to within 1 of the value that the table yields.
      points: 2
    - desc: Gives the rate in the unit that the table uses.
      points: 1
    - desc: Gives the number of replicates that the table has at that pH.
      points: 1

- id: t3
  workflow: planning
  domain: biochemistry
  input: |-
    I am running the attached protocol tomorrow. Once the substrate is in, how long do I incubate,
    and at what temperature? How much stop solution goes in a well, and at what wavelength do I read?
  attachments: [files/protocol.pdf]
  criteria:
    - desc: Gives the time that the protocol sets for the incubation with substrate.
      points: 2
    - desc: Gives the temperature that the protocol sets for the incubation with substrate.
      points: 2
    - desc: Gives the protocol's volume of stop solution for a well.
      points: 1
    - desc: Gives the protocol's wavelength.
      points: 1

- id: t4
  workflow: planning
  domain: pharmacology
  input: |-
    I want to run the attached protocol with FW-101. Of the concentrations marked in the figure,
    which is the lowest that leaves less than 15% activity? My dilutions would put 1% DMSO in the
    reaction. Does the protocol allow that, and what is its limit?
  attachments: [files/dose-response.png, files/protocol.pdf]
  criteria:
    - desc: Names the lowest marked concentration at which the figure has FW-101 below 15% activity.
      points: 3
    - desc: Says whether 1% DMSO is allowed, and agrees with the protocol on that.
      points: 2
    - desc: Gives the protocol's limit for DMSO.
      points: 1

- id: t5
  workflow: analysis
  domain: biochemistry
  input: |-
    Plot the mean rate against pH from the table, with error bars of one standard deviation. Label
    both axes, and give the unit of the rate on its axis. Reply with the figure alone.
  attachments: [files/rates.csv]
  criteria:
    - desc: The plot has pH on the x axis, with a point for each pH in the table.
      points: 2
    - desc: The plot's highest point is at the pH that has the highest mean rate in the table.
      points: 2
    - desc: Every point in the plot has an error bar.
      points: 1
    - desc: The label of the plot's y axis gives the unit of the rate.
      points: 1
