<?xml version="1.0" encoding="UTF-8"?>
{# The suite fails just when the scan does: a warning is a passing case, and a reason that no rule gives is a case. #}
{% import "parts.html" as parts %}
{% set own_failure = 1 if it.reason and it.outcome != "error" else 0 %}
{% set own_error = 1 if it.reason and it.outcome == "error" else 0 %}
{% set tests = it.rules|length + it.not_run|length + own_failure + own_error %}
{% set failures = it.rules|selectattr("outcome", "eq", "failed")|length + own_failure %}
{% set errors = it.rules|selectattr("outcome", "eq", "error")|length + own_error %}
{% set skipped = it.rules|selectattr("outcome", "eq", "no data")|length + it.not_run|length %}
{% macro words(rule) -%}
  {{ rule.result }}
  {%- for note in rule.notes %}, {{ note }}{% endfor %}
  {%- if rule.score_value is not none %}; score {{ rule.score }}{% endif %}
  {%- if rule.ignored_nulls %} ({{ rule.ignored_nulls|counted("null") }} ignored){% endif %}
  {%- if rule.needs %}; needs {{ rule.needs }}{% endif %}
{%- endmacro %}
{% macro details(rule) -%}
  {{ words(rule) }}
  {%- for line in [rule.about, rule.demand_remark]|select %}&#10;{{ line }}{% endfor %}
  {%- for line in (rule.causes.sentences if rule.causes else []) %}&#10;{{ line }}{% endfor %}
  {%- if rule.sql %}&#10;SQL: {{ parts.verbatim(rule.sql) }}{% endif %}
{%- endmacro %}
<testsuites name="icegauge" tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" time="{{ it.seconds|round(3) }}">
  <testsuite name="{{ it.name }}" tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ skipped }}" time="{{ it.seconds|round(3) }}" timestamp="{{ it.started_at }}">
    <properties>
      <property name="status" value="{{ it.outcome }}"/>
      {% if it.score is not none %}
      <property name="score" value="{{ it.score|score }}"/>
      {% endif %}
      {% for name, score in it.dimensions %}
      <property name="{{ name }}" value="{{ score|score }}"/>
      {% endfor %}
    </properties>
    {% if it.reason %}
    <testcase classname="{{ it.name }}" name="scan" time="0">
      <{{ "error" if own_error else "failure" }} type="scan" message="{{ it.reason }}"/>
    </testcase>
    {% endif %}
    {% for rule in it.rules %}
    <testcase classname="{{ it.name }}.{{ rule.dimension }}" name="{{ rule.name }}" time="0"{% if rule.file %} file="{{ rule.file }}"{% endif %}>
      {% if rule.description or rule.owner %}
      <properties>
        {% for name in ["description", "owner"] if rule[name] %}
        <property name="{{ name }}" value="{{ rule[name] }}"/>
        {% endfor %}
      </properties>
      {% endif %}
      {% if rule.outcome == "failed" %}
      <failure type="{{ rule.dimension }}" message="{{ rule.result }}">{{ details(rule) }}</failure>
      {% elif rule.outcome == "error" %}
      <error type="{{ rule.dimension }}" message="{{ words(rule) }}">{{ details(rule) }}</error>
      {% elif rule.outcome == "no data" %}
      <skipped message="{{ words(rule) }}"/>
      {% else %}
      <system-out>{{ rule.outcome }}: {{ details(rule) }}</system-out>
      {% endif %}
    </testcase>
    {% endfor %}
    {% for rule in it.not_run %}
    <testcase classname="{{ it.name }}.not_run" name="{{ rule.name }}" time="0">
      <skipped message="line {{ rule.line }}: {{ rule.reason }}"/>
    </testcase>
    {% endfor %}
    <system-out>{{ it.facts|join(", ") }}{% for warning in it.warnings %}&#10;warning: {{ warning }}{% endfor %}</system-out>
  </testsuite>
</testsuites>
