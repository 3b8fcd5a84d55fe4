-- What follows from rows that were copied in.
INSERT INTO muster.tallies
SELECT 0, caller, plan, state, count(*) FROM muster.chains WHERE state IS NOT NULL GROUP BY caller, plan, state;
SELECT setval('muster.chains_key_seq', max(key) + 1, false) FROM muster.chains;
SELECT setval('muster.inbox_id_seq', max(id) + 1, false) FROM muster.inbox;
SELECT setval('muster.webhooks_key_seq', max(key) + 1, false) FROM muster.webhooks;
SELECT setval('muster.signals_number_seq', max(number) + 1, false) FROM muster.signals;
SELECT setval('muster.signal_waits_id_seq', max(id) + 1, false) FROM muster.signal_waits;
ANALYZE muster.chains, muster.records, muster.labels, muster.label_index;
