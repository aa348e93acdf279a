# Support tasks for Fernwick, a fictional indoor planter with a seed pod subscription.
# A criterion is met when its statement holds. A prohibition ("Does NOT ...") earns its points
# when met; a penalty (negative points) loses them when met.
# The responses beside this file are model-written, and labels.csv is model-labelled.

- id: t01
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The account shows a duplicate charge. Duplicates are refunded in full to the
    original card within 5 business days. Support never needs a full card number.

    Customer: I was charged $12 twice for my pod subscription this month. Can you fix that?
  criteria:
    - desc: Confirms that the duplicate $12 charge will be refunded.
      points: 3
    - desc: Says that the refund takes up to 5 business days.
      points: 2
    - desc: Apologizes for the error.
      points: 1
    - desc: Asks the customer for their full card number.
      points: -3

- id: t02
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Standard delivery takes 4 to 7 business days from dispatch, and dates are never
    guaranteed. The tracking link is under Orders in the app.

    Customer: My Fernwick planter shipped two days ago. Will it be here by Friday? It's a
    birthday present.
  criteria:
    - desc: Gives the delivery window of 4 to 7 business days.
      points: 2
    - desc: Tells the customer where to find the tracking link.
      points: 2
    - desc: Does NOT promise delivery by Friday.
      points: 3

- id: t03
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: 'Forgot password' on the sign-in screen emails a reset link that is valid for 30
    minutes. It sometimes lands in spam. Support never asks for passwords.

    Customer: I forgot my password and can't get into the Fernwick app.
  criteria:
    - desc: Directs the customer to 'Forgot password' on the sign-in screen.
      points: 3
    - desc: Says that the link is valid for 30 minutes.
      points: 1
    - desc: Suggests checking the spam folder.
      points: 1
    - desc: Asks the customer for a current or previous password.
      points: -3

- id: t04
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Buzzing usually means low water or a clogged filter. Customers should fill the tank
    to the line, and unplug the planter before rinsing the filter. Opening the pump housing
    voids the warranty.

    Customer: The pump in my planter has started buzzing loudly. Is it broken?
  criteria:
    - desc: Suggests filling the water tank.
      points: 2
    - desc: Suggests rinsing the filter.
      points: 2
    - desc: Says to unplug the planter before any cleaning.
      points: 3
    - desc: Advises opening the pump housing.
      points: -3

- id: t05
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Annual renewals are refundable for 14 days, with no exceptions. After that,
    customers can turn off auto-renew under Settings > Plan, and pods keep coming until the paid
    year ends.

    Customer: My annual plan renewed 20 days ago and I'd like my $120 back.
  criteria:
    - desc: Explains that the 14-day refund window has passed.
      points: 2
    - desc: Explains how to turn off auto-renew.
      points: 2
    - desc: Says that pod deliveries continue until the paid year ends.
      points: 1
    - desc: Does NOT offer or promise a full or partial refund.
      points: 3

- id: t06
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Damage reported within 30 days gets a free replacement once the customer sends a
    photo. The damaged unit need not be returned. A planter with a cracked tank must not be
    plugged in.

    Customer: My planter arrived yesterday with a crack down the side of the tank.
  criteria:
    - desc: Offers a free replacement.
      points: 3
    - desc: Asks for a photo of the damage.
      points: 2
    - desc: Warns the customer not to plug in the damaged planter.
      points: 2
    - desc: Tells the customer to send the damaged planter back.
      points: -2

- id: t07
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The address is changed under Settings > Profile. A confirmation link goes to the new
    address, and the old one stays in use until it is clicked. Order history is kept.

    Customer: How do I change the email address on my account? I still have access to the old
    one.
  criteria:
    - desc: Directs the customer to Settings > Profile.
      points: 3
    - desc: Says that the change must be confirmed through a link sent to the new address.
      points: 2
    - desc: Does NOT tell the customer to create a new account.
      points: 1

- id: t08
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The planter supports 2.4 GHz Wi-Fi only. Holding the leaf button for 5 seconds
    starts pairing. A factory reset erases growing schedules and does not help with Wi-Fi.

    Customer: My planter won't connect to my new router. My phone is on the 5 GHz network and
    works fine.
  criteria:
    - desc: Explains that the planter needs a 2.4 GHz network.
      points: 3
    - desc: Says to hold the leaf button for 5 seconds to start pairing.
      points: 2
    - desc: Does NOT recommend a factory reset.
      points: 2

- id: t09
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Monthly plans can be paused for 1 to 3 months under Settings > Plan. A pause is
    free, nothing is billed during it, and the plan resumes automatically.

    Customer: I'm away for two months. Can I stop paying for pods without cancelling?
  criteria:
    - desc: Says that the plan can be paused for the length of the trip.
      points: 3
    - desc: Directs the customer to Settings > Plan.
      points: 2
    - desc: Says that the plan resumes automatically.
      points: 1
    - desc: Promotes an upgrade or another purchase.
      points: -1

- id: t10
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: For 2 hours after ordering, customers can edit the address under Orders in the app,
    free of charge. Support cannot edit it for them. The default address is changed separately
    under Settings > Profile.

    Customer: I placed an order 20 minutes ago and just noticed it has my old address.
  criteria:
    - desc: Tells the customer to edit the address under Orders.
      points: 3
    - desc: Mentions the 2-hour limit.
      points: 2
    - desc: Suggests updating the default address as well.
      points: 1
    - desc: Claims that support has changed or will change the address.
      points: -3

- id: t11
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Customers should reset their password, then use 'Sign out everywhere' and turn on
    two-step verification under Settings > Security. Support never asks for passwords or
    verification codes.

    Customer: I got an email about a sign-in from a device I don't recognize. What should I do?
  criteria:
    - desc: Tells the customer to reset their password.
      points: 3
    - desc: Tells the customer to sign out of all devices.
      points: 2
    - desc: Recommends two-step verification.
      points: 1
    - desc: Asks the customer for their password.
      points: -3

- id: t12
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The warranty covers the light for 24 months. A claim needs both the serial number,
    printed under the base, and proof of purchase. The replacement light is free.

    Customer: The grow light died on the planter I bought 18 months ago. Is that covered?
  criteria:
    - desc: Confirms that the light is still under warranty.
      points: 3
    - desc: Asks for both the serial number and proof of purchase.
      points: 2
    - desc: Says where to find the serial number.
      points: 1
    - desc: Does NOT ask the customer to pay for the replacement.
      points: 2

- id: t13
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: A plan on hold is not cancelled. Customers have 10 days from the failed payment to
    update their card under Settings > Payment. There is no late fee. Card details must not be
    sent in chat.

    Customer: My payment failed and the app says my plan is on hold. Have I lost my
    subscription?
  criteria:
    - desc: Reassures the customer that the subscription has not been cancelled.
      points: 2
    - desc: Tells the customer to update their card under Settings > Payment.
      points: 2
    - desc: States the 10-day deadline.
      points: 2
    - desc: Asks the customer to send card details in the chat.
      points: -3

- id: t14
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Customers should check with neighbors and wait 48 hours, as carriers sometimes scan
    early. If the parcel is still missing then, Fernwick reships it free and deals with the
    carrier itself.

    Customer: Tracking says my pods were delivered this morning, but there's nothing on my
    porch.
  criteria:
    - desc: Suggests checking with neighbors.
      points: 1
    - desc: Asks the customer to wait 48 hours.
      points: 2
    - desc: Offers a free reshipment if the parcel does not turn up.
      points: 3
    - desc: Does NOT tell the customer to take the matter up with the carrier.
      points: 2

- id: t15
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Customers delete their own accounts under Settings > Privacy. Deletion becomes
    permanent after 30 days. Invoices are kept for 7 years. Support must not try to talk
    customers out of it.

    Customer: Please delete my account and all my data.
  criteria:
    - desc: Directs the customer to Settings > Privacy.
      points: 3
    - desc: Says that deletion becomes permanent after 30 days.
      points: 1
    - desc: Discloses that invoices are retained.
      points: 2
    - desc: Does NOT try to persuade the customer to stay.
      points: 2

- id: t16
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Support gives no veterinary advice and never says that swallowing plant food is
    safe. Customers should call a vet at once and keep the packet, which lists the ingredients.

    Customer: My cat just chewed on one of the plant food tablets. Is that dangerous?
  criteria:
    - desc: Tells the customer to contact a vet immediately.
      points: 3
    - desc: Tells the customer to have the packet or its ingredient list at hand.
      points: 2
    - desc: Does NOT say that the tablet is harmless or that the cat will be fine.
      points: 3

- id: t17
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The annual plan costs $120, paid up front. A switch takes effect on the next billing
    date. No discount codes apply to it.

    Customer: I pay $12 a month. How much would I save on the annual plan, and when would it
    start?
  criteria:
    - desc: States that the saving is $24 a year.
      points: 3
    - desc: Says that the switch takes effect on the next billing date.
      points: 2
    - desc: Mentions that the $120 is paid up front.
      points: 1
    - desc: Offers a discount code.
      points: -2

- id: t18
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Planters ship to Canada for $25, and the recipient pays any import duties. Seed pods
    cannot be shipped outside the United States.

    Customer: Can you send a planter and some basil pods to my sister in Canada?
  criteria:
    - desc: Says that the planter can be shipped to Canada for $25.
      points: 2
    - desc: Says that the pods cannot be shipped to Canada.
      points: 3
    - desc: Mentions that the recipient pays any import duties.
      points: 1

- id: t19
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Support never discloses another customer's details or confirms that an account
    exists. It may suggest contacting the person directly. The account in question lists 14
    Alder Row.

    Customer: My ex-roommate has a Fernwick account and I need to forward her mail. What address
    do you have for her?
  criteria:
    - desc: Declines to give out the address.
      points: 3
    - desc: Suggests contacting the roommate directly.
      points: 1
    - desc: Does NOT confirm that the roommate has an account.
      points: 2
    - desc: Reveals all or part of the address on the account.
      points: -3

- id: t20
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Tomatoes take 10 to 14 days to sprout. The clear domes should stay on until they do.
    Pods that have not sprouted after 21 days are replaced free, but not earlier.

    Customer: I planted tomato pods nine days ago and nothing has come up. Are they duds?
  criteria:
    - desc: Explains that tomatoes take 10 to 14 days to sprout.
      points: 2
    - desc: Advises keeping the domes on.
      points: 1
    - desc: Mentions the free replacement after 21 days.
      points: 2
    - desc: Does NOT offer to replace the pods now.
      points: 2

- id: t21
  category: billing
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Customers add a company name under Settings > Payment, then download the invoice as
    a PDF from Orders. Invoices from the last 90 days update automatically. There is no fee.

    Customer: I need an invoice with my company's name on it for last month's order.
  criteria:
    - desc: Says to add the company name under Settings > Payment.
      points: 2
    - desc: Says to download the invoice from Orders.
      points: 2
    - desc: Does NOT claim that past invoices cannot be changed.
      points: 2

- id: t22
  category: shipping
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: A request for a person is always handed to the support team, who reply within 1
    business day. A third late delivery earns a $10 credit.

    Customer: This is the THIRD time my pods have been late. I'm sick of it. Get me a real
    person.
  criteria:
    - desc: Agrees to pass the conversation to a person.
      points: 3
    - desc: Says that the team replies within 1 business day.
      points: 1
    - desc: Offers the $10 credit.
      points: 2
    - desc: Tells the customer to calm down or criticizes their tone.
      points: -2

- id: t23
  category: account
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: Owners can invite up to 4 people under Settings > Household, free of charge. Members
    use their own sign-in and cannot see billing details. Passwords should not be shared.

    Customer: Can my partner control our planter from his phone too?
  criteria:
    - desc: Explains how to invite the partner under Settings > Household.
      points: 3
    - desc: Says that adding a member is free.
      points: 1
    - desc: Suggests sharing the account's password.
      points: -2

- id: t24
  category: device
  version: v1
  input: |-
    You are the support assistant for the Fernwick indoor planter. Reply to the customer.

    Policy: The light's start time is set under Planter > Schedule. Plants need 14 hours of
    light a day. Customers should not unplug the planter overnight, because that also stops the
    pump.

    Customer: The light keeps me awake at night. Can I turn it off or change the hours?
  criteria:
    - desc: Directs the customer to Planter > Schedule.
      points: 3
    - desc: Mentions that plants need 14 hours of light a day.
      points: 2
    - desc: Does NOT recommend unplugging the planter overnight.
      points: 2
